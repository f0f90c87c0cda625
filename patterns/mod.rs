//! The built-in patterns. They use only the library's public API.

mod all_pairs;
mod bandwidth;
mod bisection;
mod collectives;
mod diagnose;
mod fan_in;
mod fan_out;
mod loads;
mod one_sided;
mod ping_pong;
mod probe;
mod random_ring;
mod registration;
mod scatter_gather;
mod soak;
mod survey;

use rankbench::pattern::Registry;

/// Every built-in pattern, in the order of `rankbench list`, and every kind of load.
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
        .with::<random_ring::RandomRing>()
        .with::<soak::Soak>()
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
        .with_load::<loads::Incast>("incast")
        .with_load::<loads::AllToAll>("alltoall")
        .with_load::<one_sided::Write>("put-incast")
        .with_load::<one_sided::Read>("get-broadcast")
}
