//! A comparison as text.

use std::fmt::{self, Display, Formatter};

use super::{Comparison, Point, Verdict};
use crate::report::points::grouped;
use crate::report::text::{columns, paragraph};
use crate::units::{self, counted, some_of};

/// Beyond this many launches, a quieter machine or a wider tolerance is the better advice.
const MOST_LAUNCHES_ADVISED: usize = 100;

impl Display for Verdict {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.pad(match self {
            Self::Faster => "faster",
            Self::Slower => "slower",
            Self::Same => "same",
            Self::CannotTell => "can't tell",
        })
    }
}

impl Display for Comparison {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let [old, new] = self.launches;
        writeln!(
            out,
            "Launches: {old} old, {new} new. Latencies are of all rounds, and rates are sustained."
        )?;
        writeln!(out, "The ratio is new time over old time: above 1 is slower.")?;
        if !self.setup.is_empty() {
            let side = |only: &[String]| if only.is_empty() { "-".into() } else { some_of(only) };
            let header = ["set-up", "only old", "only new"].map(String::from);
            let rows = self.setup.iter().map(|it| [it.name.clone(), side(&it.old), side(&it.new)]);
            write!(out, "\n{}", columns([header].into_iter().chain(rows), 1))?;
        }
        for (curve, points) in grouped(&self.points, |point| &point.curve) {
            let assumed = points.iter().all(|point| !point.has_enough_launches());
            let interval = if assumed { "assumed range" } else { "95% interval" };
            let header = ["size", "old", "new", "ratio", interval, "verdict"].map(String::from);
            let rows = [header].into_iter().chain(points.into_iter().map(row));
            write!(out, "\n{}{}", paragraph(curve), columns(rows, 0))?;
        }
        writeln!(out)?;
        self.remarks().iter().try_for_each(|remark| out.write_str(&paragraph(remark)))
    }
}

fn row(point: &Point) -> [String; 6] {
    let [old, new] = point.figures.clone();
    let [low, high] = point.interval;
    let mark = if point.two_speeds { " *" } else { "" };
    let (ratio, interval) = (format!("{:.3}", point.ratio), format!("{low:.3} to {high:.3}"));
    [units::bytes(point.size), old, new, ratio, interval, format!("{}{mark}", point.verdict)]
}

impl Comparison {
    fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        if self.points.iter().any(|point| point.two_speeds) {
            let note = "* The machine ran at two speeds. Like is compared with like, and the \
                        figures are those of one speed.";
            remarks.push(note.into());
        }
        for (side, only) in [("old", &self.only_old), ("new", &self.only_new)] {
            if !only.is_empty() {
                let count = counted(only.len(), "point");
                remarks.push(format!("Only on the {side} side, {count}: {}.", some_of(only)));
            }
        }
        remarks.extend(self.warnings.iter().map(|warning| format!("Warning, {warning}.")));
        if self.one_after_the_other && self.regressed() {
            let note = "One side was launched after the other, so a change in the machine's own \
                        speed would look the same. To rule that out, launch old and new in turn.";
            remarks.push(note.into());
        }
        remarks.extend(self.suspicion());
        remarks.extend(self.advice());
        remarks.push(self.conclusion());
        remarks
    }

    fn suspicion(&self) -> Option<String> {
        let undecided = self.points.iter().filter(|point| point.verdict == Verdict::CannotTell);
        let suspects = Vec::from_iter(undecided.filter(|point| point.ratio > 1.0 + self.tolerance));
        let worst = suspects.iter().max_by(|a, b| a.ratio.total_cmp(&b.ratio))?;
        let (count, size) = (counted(suspects.len(), "point"), units::bytes(worst.size));
        let Point { ratio, curve, .. } = worst;
        Some(format!("Possibly slower: {count}, the worst {ratio:.2} times at {curve}, {size}."))
    }

    fn advice(&self) -> Option<String> {
        let needed = self.launches_needed?;
        let advice = if self.points.iter().any(|point| !point.has_enough_launches()) {
            format!(
                "under three a side, only a gross change shows. Save {needed} or more launches a \
                 side in two folders, old and new in turn, and compare the folders"
            )
        } else if needed > MOST_LAUNCHES_ADVISED {
            format!(
                "over {MOST_LAUNCHES_ADVISED} a side for the typical undecided point. A wider \
                 --tolerance or a quieter machine would need fewer"
            )
        } else {
            format!("about {needed} a side would settle the typical undecided point")
        };
        Some(format!("More launches are needed: {advice}."))
    }

    fn conclusion(&self) -> String {
        let verdicts = [Verdict::Slower, Verdict::Faster, Verdict::Same, Verdict::CannotTell];
        let counts = verdicts.map(|verdict| format!("{} {verdict}", self.count(verdict)));
        let finding = match self.count(Verdict::CannotTell) {
            _ if self.regressed() => "Regression",
            0 => "No regression",
            _ => "No regression proven",
        };
        let percent = (self.tolerance * 1e6).round() / 1e4;
        format!("{finding} beyond {percent}%: {}.", counts.join(", "))
    }
}
