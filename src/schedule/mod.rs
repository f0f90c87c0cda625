//! Who talks to whom, and when. Pure functions of the job's shape.

mod fan;
mod layers;
mod pairs;
mod teams;
mod tournament;

pub use fan::{Direction, Fan, HubMode, Spoke};
pub use layers::ring_neighbours;
pub use pairs::Pairing;
pub(crate) use teams::{drawn_hosts, teams};
pub use tournament::Tournament;

pub use crate::world::{Partner, Share};
