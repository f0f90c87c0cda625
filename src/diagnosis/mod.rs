//! From measurements to blame, and which measurement to ask for next. Pure: all it knows of a
//! network is a [`Site`], and a [`Fabric`] that runs flows.

mod cases;
mod clearing;
mod concurrency;
mod confirm;
mod fabric;
mod findings;
mod fits;
mod inference;
mod inquiry;
mod islands;
mod load;
mod loss;
mod norm;
mod pairs;
mod procedure;
mod reach;
mod reference;
mod ring_round;
mod rings;
mod rounds;
mod site;
mod spells;
mod topology;
mod uplinks;
mod usual;
mod verdict;

pub use fabric::{Fabric, Flow, Reading};
pub use findings::{Finding, Part, Side, Symptom};
pub use fits::Fits;
pub use pairs::Link;
pub use procedure::{Conclusion, Question, diagnose};
pub use reach::{Greeter, Reach, neighbours};
pub use rings::Rings;
pub use site::{Member, Port, Site};
pub use spells::{RankSpeed, Sighting, Spells};
pub use topology::Topology;
pub use verdict::{Figures, suspects};
