//! A change to one owner's files or skills, and the owner's quota.

use super::blobs::{Blob, Blobs};
use super::clock::now;
use crate::ApiError;
use crate::database::Value::{Int, Text};
use crate::database::{Transaction, Value, in_time};

const USED: &str = "SELECT CAST(COALESCE(SUM(size), 0) AS BIGINT) FROM blobs WHERE charged_to = $1 AND remove_at > $2";

/// A transaction that holds its owner's row, so that no other change of that owner runs beside it.
pub(super) struct Change<'a> {
    blobs: &'a Blobs,
    owner: &'a str,
    transaction: Transaction,
    /// Later than that of the owner's last change, whatever the clocks of replicas say.
    pub(super) time: i64,
    released: Vec<String>,
}

impl<'a> Change<'a> {
    pub(super) async fn begin(blobs: &'a Blobs, owner: &'a str) -> Result<Self, ApiError> {
        let sql = "INSERT INTO owners (id, clock) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE
             SET clock = CASE WHEN $2 > owners.clock THEN $2 ELSE owners.clock + 1 END RETURNING clock";
        let mut change = Self {
            blobs,
            owner,
            transaction: in_time(blobs.pool.begin()).await?,
            time: 0,
            released: Vec::new(),
        };
        change.time = change.number(sql, &[Text(owner), Int(now())]).await?;
        Ok(change)
    }

    /// Keeps a blob until `remove_at`, if the quota has room for it.
    pub(super) async fn keep(&mut self, blob: &Blob, remove_at: i64) -> Result<(), ApiError> {
        let owner = Text(self.owner);
        let used = self.number(USED, &[owner, Int(now())]).await?;
        if blob.size > left(self.blobs, used) {
            return Err(over_quota(self.blobs));
        }
        let sql = "UPDATE blobs SET charged_to = $1, remove_at = $2 WHERE id = $3 AND remove_at > 0 RETURNING size";
        self.number(sql, &[owner, Int(remove_at), Text(&blob.id)])
            .await?;
        Ok(())
    }

    /// Runs a statement that returns the blobs of the rows that it deletes, and lets go of those.
    /// Returns how many there were.
    pub(super) async fn release(
        &mut self,
        sql: &'static str,
        values: &[Value<'_>],
    ) -> Result<usize, ApiError> {
        let blobs = self.run(sql, values).await?;
        let count = blobs.len();
        for (blob,) in blobs {
            self.run(
                "UPDATE blobs SET remove_at = 0 WHERE id = $1",
                &[Text(&blob)],
            )
            .await?;
            self.released.push(blob);
        }
        Ok(count)
    }

    /// Runs a statement whose rows, if it has any, are one text each.
    pub(super) async fn run(
        &mut self,
        sql: &'static str,
        values: &[Value<'_>],
    ) -> sqlx::Result<Vec<(String,)>> {
        in_time(self.transaction.fetch(sql, values)).await
    }

    async fn number(&mut self, sql: &'static str, values: &[Value<'_>]) -> sqlx::Result<i64> {
        let row: Option<(i64,)> = in_time(self.transaction.fetch(sql, values)).await?.pop();
        Ok(row.ok_or(sqlx::Error::RowNotFound)?.0)
    }

    /// Commits, and then frees the bytes that were released.
    pub(super) async fn commit(self) -> Result<(), ApiError> {
        in_time(self.transaction.commit()).await?;
        for blob in self.released {
            let _ = self.blobs.remove(&blob).await;
        }
        Ok(())
    }
}

/// How many more bytes the owner may keep, unless another change comes first.
pub(super) async fn room(blobs: &Blobs, owner: &str) -> Result<u64, ApiError> {
    let values = [Text(owner), Int(now())];
    let row: Option<(i64,)> = in_time(blobs.pool.fetch(USED, &values)).await?.pop();
    Ok(left(blobs, row.unwrap_or_default().0))
}

fn left(blobs: &Blobs, used: i64) -> u64 {
    (u64::from(blobs.quota_mib) << 20).saturating_sub(used as u64)
}

pub(super) fn over_quota(blobs: &Blobs) -> ApiError {
    let message = format!(
        "The files and skills of one API key may take {} MiB. Delete some, and try again.",
        blobs.quota_mib
    );
    ApiError::invalid(message).with_code("storage_quota_exceeded")
}
