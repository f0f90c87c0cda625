//! A port that loses packets may still reach full speed. Its flows' senders then count the losses.

use itertools::Itertools;

use super::fabric::Reading;
use super::findings::{Part, Side, Symptom};
use super::inquiry::Inquiry;

/// The share of packets that a sound path may send again.
const TOLERATED: f64 = 0.001;
/// Losses come in bursts, so it takes this many packets without one to clear an end.
const ENOUGH_PACKETS: u64 = 6000;
/// A port is blamed when so many of its flows have lost packets, each alone.
const LOSSY_FLOWS: usize = 3;
const MOST_TRIES: usize = 10;

fn sum<'a>(readings: impl IntoIterator<Item = &'a Reading>) -> Reading {
    let add = |sum: Reading, it: &Reading| Reading {
        packets: sum.packets + it.packets,
        resent: sum.resent + it.resent,
        ..sum
    };
    readings.into_iter().fold(Reading::default(), add)
}

fn is_lossy(reading: &Reading) -> bool {
    reading.resent > 1 && reading.resent as f64 > TOLERATED * reading.packets as f64
}

impl Inquiry<'_> {
    /// The losses of the end's flows at full speed. Others may have met a full queue.
    pub fn losses(&self, port: usize, side: Side) -> Reading {
        sum(self.end(port, side).readings.iter().filter(|it| self.is_quick(it.rate)))
    }

    pub async fn look_for_loss(&mut self) {
        self.purpose = "looking for loss";
        let ends = (0..self.size()).cartesian_product(Side::BOTH);
        let lossy = ends
            .map(|(port, side)| (port, side, self.losses(port, side)))
            .filter(|it| is_lossy(&it.2));
        let mut lossy = lossy.sorted_by_key(|it| std::cmp::Reverse(it.2.resent)).collect_vec();
        // Each such flow has two ends. If that is most of them, the loss is the fabric's own.
        if lossy.len() > self.size().max(8) {
            lossy.truncate(4);
        }
        for (port, side, _) in lossy {
            if !self.end(port, side).is_blamed {
                self.hear_loss(port, side).await;
            }
        }
    }

    async fn hear_loss(&mut self, port: usize, side: Side) {
        let mut partners = self.partners(port, side);
        if !self.end(port, side).is_behind_fault {
            partners.extend(
                self.witnesses(side.opposite()).into_iter().filter(|&it| self.can_talk([port, it])),
            );
        }
        // Two partners that lose packets themselves would convict a sound port.
        let is_clean = |&&it: &&usize| !is_lossy(&self.losses(it, side.opposite()));
        let clean = partners.iter().filter(is_clean).copied().unique().collect_vec();
        let partners =
            if clean.len() < 2 { partners.into_iter().unique().collect() } else { clean };
        let (mut controls, mut own) = (self.controls(&[port], side), vec![]);
        controls.retain(|flow| !flow.contains(&port));
        if partners.len() < 2 || controls.is_empty() {
            return;
        }
        let mut lossy = vec![];
        for &partner in partners.iter().cycle().take(MOST_TRIES) {
            own.extend(self.read(&[side.flow(port, partner)], true).await);
            lossy.extend(own.last().filter(|it| is_lossy(it)).map(|_| partner));
            if lossy.is_empty() && sum(&own).packets >= ENOUGH_PACKETS {
                return;
            }
            if lossy.len() >= LOSSY_FLOWS && !lossy.iter().all_equal() {
                break;
            }
        }
        let total @ Reading { packets, resent, .. } = sum(&own);
        if lossy.len() < LOSSY_FLOWS || lossy.iter().all_equal() || !is_lossy(&total) {
            return;
        }
        let mut others = vec![];
        for &flow in controls.iter().cycle().take(LOSSY_FLOWS) {
            others.extend(self.read(&[flow], true).await);
        }
        if others.iter().filter(|it| is_lossy(it)).count() <= 1 {
            self.blame(Part::Port(port), side, Symptom::Lossy { packets, resent });
        }
    }
}
