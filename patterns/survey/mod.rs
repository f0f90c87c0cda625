//! What `diagnose` and `all-pairs` share: a diagnosis on the real fabric. Rank 0 decides, and the
//! others carry out its orders.

mod evidence;
mod flood;
mod greetings;
mod kernels;
mod layout;
mod leader;
mod member;
mod pace;
mod rounds;

pub use greetings::Memory;
pub use layout::{Layout, TopologyOption};
pub use leader::Survey;
