//! The API that patterns are written against.
//!
//! A [`Pattern`] is its options. They multiply into [`Variant`]s; a variant and a size make a
//! [`Point`]; at each point every rank has a [`Part`], in which each thread runs a [`Kernel`].
//! The engine sweeps the points, unless a variant has a [`Driver`] of its own.

mod driver;
mod flow;
mod kernel;
pub mod leftovers;
mod part;
mod registry;
mod shared;
mod variant;
mod worker;

pub use driver::{
    Brief, Driver, Engine, Lapse, Measured, Period, RankFigure, Request, Summary, Trial,
};
pub use flow::Flow;
pub(crate) use flow::Quota;
pub use kernel::Kernel;
pub(crate) use part::Content;
pub use part::{Cast, Part, Point};
pub(crate) use registry::Entry;
pub use registry::{About, Context, Pattern, Registry};
pub use shared::{Threading, Windowing};
pub use variant::{Checks, Headline, Totals, Variant};
pub(crate) use variant::{Load, LoadHosts};
pub use worker::Task;
pub(crate) use worker::{Timed, Timing, Worker};

pub use crate::world::World;
