//! MPI: the control plane of every launch, and a transport.

mod collective;
mod connect;
mod control;
mod ffi;
mod gather;
mod library;
mod native;
mod operations;
mod post;
mod roll_call;
mod tree;
mod version;
mod window;

pub(crate) use connect::KIND;
pub use control::{Started, finish, start};
pub(crate) use library::MpiEndpoint;
pub use roll_call::Absentee;
pub use version::{check_library, library};
