//! Pure functions of records: tables, files, comparisons and verdicts.

pub mod compare;
pub mod html;
pub mod junit;
pub mod limits;
pub mod load;
pub mod osu;
mod points;
mod setup;
mod text;
