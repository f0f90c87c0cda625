//! The built-in patterns. They use only the library's public API.

mod all_pairs;
mod atomics;
mod bandwidth;
mod bisection;
mod collectives;
mod fan_in;
mod fan_out;
mod ping_pong;
mod probe;
mod read;
mod registration;
mod scatter_gather;
mod write;

use rankbench::pattern::Registry;

/// Every built-in pattern, in the order of `rankbench list`.
pub fn built_in() -> Registry {
    Registry::default()
        .with::<ping_pong::PingPong>()
        .with::<bandwidth::Bandwidth>()
        .with::<fan_in::FanIn>()
        .with::<fan_out::FanOut>()
        .with::<probe::Probe>()
        .with::<all_pairs::AllPairs>()
        .with::<bisection::Bisection>()
        .with::<write::Write>()
        .with::<read::Read>()
        .with::<atomics::Cas>()
        .with::<atomics::FetchAdd>()
        .with::<scatter_gather::ScatterGather>()
        .with::<registration::Registration>()
        .with::<collectives::Barrier>()
        .with::<collectives::Broadcast>()
        .with::<collectives::Reduce>()
        .with::<collectives::AllReduce>()
        .with::<collectives::Gather>()
        .with::<collectives::Scatter>()
        .with::<collectives::AllGather>()
        .with::<collectives::ReduceScatter>()
        .with::<collectives::AllToAll>()
}
