//! The one place that names every transport.

use crate::{AnyEndpoint, Endpoint, Kind};

pub const TRANSPORTS: &[Kind] = &[
    crate::mpi::KIND,
    #[cfg(feature = "verbs")]
    crate::verbs::KIND,
    crate::psm2::KIND,
    crate::tcp::KIND,
];

/// Code that is compiled for each transport's endpoint.
pub trait EndpointUser {
    type Output;

    fn take(self, endpoint: Box<impl Endpoint>) -> Self::Output;
}

/// Gives `user` the endpoint with its own type. This is done once a visit, never for a message.
pub fn with_endpoint<U: EndpointUser>(any: AnyEndpoint, user: U) -> U::Output {
    macro_rules! try_as {
        ($any:ident, $endpoint:ty) => {
            match $any.downcast::<$endpoint>() {
                Ok(endpoint) => return user.take(endpoint),
                Err(other) => other,
            }
        };
    }
    #[cfg(feature = "simulation")]
    let any = try_as!(any, crate::simulation::SimulatedEndpoint);
    #[cfg(feature = "verbs")]
    let any = try_as!(any, crate::verbs::VerbsEndpoint);
    let any = try_as!(any, crate::psm2::Psm2Endpoint);
    let any = try_as!(any, crate::tcp::TcpEndpoint);
    let _ = try_as!(any, crate::mpi::MpiEndpoint);
    panic!("a transport is missing from the list")
}
