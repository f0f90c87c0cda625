//! Ranks as threads of one process, on a simulated network and clock. One runs at a time, always
//! the one whose clock is furthest behind, so a run gives the same figures every time.

mod library;
mod network;
mod plane;

pub(crate) use library::SimulatedEndpoint;
pub use library::{KIND, run};
pub use network::{Model, Passage};
