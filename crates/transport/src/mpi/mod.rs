//! MPI: the control plane of every launch, and a transport.

mod collective;
mod connect;
mod control;
mod ffi;
mod gather;
mod library;
mod operations;
mod version;
mod window;

pub(crate) use connect::KIND;
pub use control::{finish, start};
pub(crate) use library::MpiEndpoint;
pub use version::{check_library, library};
