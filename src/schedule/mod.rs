//! Who talks to whom, and when. Pure functions of the job's shape.

mod fan;
mod pairs;
mod survey;
pub(crate) mod suspects;

pub use fan::{Direction, Fan, Hub, HubMode, Share, Spoke};
pub use pairs::{Pairing, Partner};
pub use survey::Survey;
