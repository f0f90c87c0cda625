//! What a rank can find out about the machine that it runs on.

pub mod counters;
pub mod doctor;
