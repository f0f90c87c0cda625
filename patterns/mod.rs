//! The built-in patterns. They use only the library's public API.

mod all_pairs;
mod bandwidth;
mod bisection;
mod collectives;
mod diagnose;
mod fan_in;
mod fan_out;
mod one_sided;
mod ping_pong;
mod probe;
mod registration;
mod scatter_gather;
mod survey;

use rankbench::pattern::Registry;

/// Every built-in pattern, in the order of `rankbench list`.
pub fn built_in() -> Registry {
    Registry::default()
        .with::<ping_pong::PingPong>()
        .with::<bandwidth::Bandwidth>()
        .with::<fan_in::FanIn>()
        .with::<fan_out::FanOut>()
        .with::<probe::Probe>()
        .with::<diagnose::Diagnose>()
        .with::<all_pairs::AllPairs>()
        .with::<bisection::Bisection>()
        .with::<one_sided::Write>()
        .with::<one_sided::Read>()
        .with::<one_sided::Cas>()
        .with::<one_sided::FetchAdd>()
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
