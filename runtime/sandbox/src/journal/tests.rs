use toolcell_checkpoint::{CellStart, ReplyKind};

use super::*;

fn journal() -> Journal {
    let mut limits = Limits::default();
    (limits.journal_mib, limits.replay_seconds) = (1, 10.0);
    Journal::new(&limits)
}

fn start() -> Entry {
    Entry::Start(Box::new(CellStart {
        id: String::new(),
        code: "".into(),
        globals: String::new(),
        tools_changed: false,
        names_digest: 0,
        seed: [0; 16],
        microseconds: 0,
        first_call: 0,
        memory_bytes: 0,
        scratch_bytes: 0,
        input_bytes: 0,
    }))
}

fn reply(size: usize) -> Entry {
    Entry::Reply {
        number: 0,
        kind: ReplyKind::Text,
        text: "x".repeat(size).into(),
    }
}

fn end(seconds: u64) -> Entry {
    Entry::End {
        return_code: 0,
        limit: None,
        cpu_microseconds: seconds * 1_000_000,
    }
}

fn record<const N: usize>(journal: &mut Journal, entries: [Entry; N]) {
    entries.into_iter().for_each(|entry| journal.record(entry));
}

#[test]
fn a_rollback_forgets_only_the_running_cell_even_one_that_did_not_fit() {
    for size in [10, 2 << 20] {
        let mut journal = journal();
        record(&mut journal, [start(), end(1)]);
        let weight = journal.weight();
        record(&mut journal, [start(), reply(size)]);
        assert_eq!(journal.entries().is_some(), size == 10);
        assert!(journal.roll_back());
        assert_eq!(journal.entries(), Some(&[start(), end(1)][..]));
        assert_eq!(journal.weight(), weight);
    }
}

#[test]
fn a_finished_cell_that_did_not_fit_loses_the_journal_until_a_rollback() {
    let mut journal = journal();
    record(
        &mut journal,
        [start(), end(1), start(), reply(2 << 20), end(1), start()],
    );
    assert_eq!((journal.entries(), journal.weight()), (None, 0));
    assert!(!journal.roll_back());
    assert_eq!(journal.entries(), Some(&[][..]));
}

#[test]
fn the_time_of_all_cells_counts_against_replay_seconds() {
    let mut journal = journal();
    record(&mut journal, [start(), end(6), start()]);
    journal.check_replay_time(Duration::from_secs(4));
    assert!(journal.entries().is_some());
    journal.check_replay_time(Duration::from_secs(5));
    assert!(journal.entries().is_none());
}

#[test]
fn changes_start_at_the_first_entry_that_differs() {
    let mut journal = journal();
    journal.restore(vec![start(), end(0), start()]);
    assert_eq!(journal.take_changes(), None);
    record(&mut journal, [reply(1), reply(1)]);
    assert_eq!(journal.take_changes(), Some(3));
    journal.roll_back();
    record(&mut journal, [start(), reply(1), reply(1), reply(1)]);
    assert_eq!(journal.take_changes(), Some(2));
    journal.mark_changed();
    assert_eq!(
        (journal.take_changes(), journal.take_changes()),
        (Some(6), None)
    );
}
