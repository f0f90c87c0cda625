//! A comparison as text.

use std::fmt::{self, Display, Formatter};

use super::comparison::{Comparison, Point, Verdict};
use crate::points::grouped;
use crate::text::{columns, paragraph};
use crate::units::{self, counted, some_of};

/// Beyond this many launches, a quieter machine or a wider tolerance is the better advice.
const MOST_LAUNCHES_ADVISED: usize = 100;

impl Display for Verdict {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.pad(match self {
            Self::Faster => "faster",
            Self::Slower => "slower",
            Self::Better => "better",
            Self::Worse => "worse",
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
            let rows = points.iter().map(|it| {
                let change = Some((it.ratio, it.interval));
                row(units::bytes(it.size), &it.shown, change, Some(it.verdict), it.two_speeds)
            });
            out.write_str(&table(curve, "size", &points, rows))?;
        }
        if !self.figures.is_empty() {
            writeln!(out, "\nFurther figures. Their ratio is new value over old value.")?;
        }
        for (curve, changes) in grouped(&self.figures, |it| &self.points[it.point].curve) {
            let points = Vec::from_iter(changes.iter().map(|it| &self.points[it.point]));
            let by_figure = grouped(changes, |it| &it.figure.key).into_iter();
            let rows = by_figure.flat_map(|(_, changes)| changes).map(|it| {
                let size = units::bytes(self.points[it.point].size);
                let name = format!("{}, {size}", it.figure.title);
                row(name, &it.shown, it.ratio.zip(it.interval), it.verdict, it.two_speeds)
            });
            out.write_str(&table(curve, "figure, size", &points, rows))?;
        }
        writeln!(out)?;
        self.remarks().iter().try_for_each(|remark| out.write_str(&paragraph(remark)))
    }
}

type Row = [String; 6];

fn table(title: &str, key: &str, points: &[&Point], rows: impl Iterator<Item = Row>) -> String {
    let assumed = points.iter().all(|point| !point.has_enough_launches());
    let interval = if assumed { "assumed range" } else { "95% interval" };
    let header = [key, "old", "new", "ratio", interval, "verdict"].map(String::from);
    format!("\n{}{}", paragraph(title), columns([header].into_iter().chain(rows), 0))
}

fn row(
    key: String,
    [old, new]: &[String; 2],
    change: Option<(f64, [f64; 2])>,
    verdict: Option<Verdict>,
    two_speeds: bool,
) -> Row {
    let ratio = change.map_or("-".into(), |(ratio, _)| format!("{ratio:.3}"));
    let interval = change.map_or("-".into(), |(_, [low, high])| format!("{low:.3} to {high:.3}"));
    let verdict = verdict.map_or("-".into(), |verdict| verdict.to_string());
    [key, old.clone(), new.clone(), ratio, interval, verdict + if two_speeds { " *" } else { "" }]
}

impl Comparison {
    fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        if self.points.iter().any(|it| it.two_speeds) || self.figures.iter().any(|it| it.two_speeds)
        {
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
        let worse = self.figures.iter().filter(|it| it.verdict == Some(Verdict::Worse)).count();
        if worse > 0 {
            let worse = counted(worse, "further figure");
            remarks.push(format!("Worse: {worse}. Only the headlines decide the exit status."));
        }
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
