//! One session's state: its journal, its guest if it has one, and its running cell.
//!
//! The guest is a cache of the journal. It is dropped when a cell is killed or the session
//! hibernates, and rebuilt by replay when it is next needed.
//!
//! [`Machine`]'s methods are in three layers: `state` ends cells, `waking` brings the guest back,
//! and `running` runs cells. `saving` makes checkpoints of it, and `mirror` copies files into them.
//! `report` makes what a failure adds to the text for the model.

mod cell;
mod control;
mod delivery;
mod guest;
mod mirror;
mod protocol;
mod replay;
mod report;
mod requests;
mod running;
mod saving;
mod slice;
mod state;
#[cfg(test)]
mod tests;
mod transfers;
mod waking;

pub(crate) use control::Control;
pub use guest::add_note;
pub(crate) use running::random_bytes;
pub use saving::Increment;
pub(crate) use saving::Series;
pub(crate) use state::Machine;
