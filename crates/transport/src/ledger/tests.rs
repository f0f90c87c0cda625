//! `tests/memcheck.rs` runs these under valgrind too.

use itertools::iproduct;

use super::*;
use crate::arena::Arena;
use crate::content::{self, Sequenced};
use crate::{Gathering, Peer};

fn ledger(wiring: &Wiring) -> Ledger {
    let mut ledger = Arena::default().ledgers(wiring).unwrap().remove(0);
    if wiring.checking {
        ledger.set_checker(Arc::new(Sequenced::new(wiring, 1)));
    }
    ledger
}

fn pair(rank: usize, size: usize, window: usize) -> Wiring {
    let threads = vec![vec![Peer::with(1 - rank, 0)]];
    Wiring { threads, rank, size, window, checking: true, ..Wiring::default() }
}

#[test]
fn slots_never_overlap_and_stay_inside_their_memory() {
    for (size, window, scratch) in iproduct!([1, 63, 4096, 5000], [1, 3], [0, 1, 4097]) {
        let threads = vec![vec![Peer::with(1, 0), Peer::to(2, 0), Peer::from(3, 0)]];
        let mut ledger = ledger(&Wiring { threads, scratch, ..pair(0, size, window) });
        let range = |bytes: &mut [u8]| (bytes.fill(7), bytes.as_ptr_range()).1;
        let mut ranges = vec![range(ledger.scratch())];
        ranges.extend(ledger.buffers(|it| it.sends).into_iter().map(range));
        ranges.extend(ledger.buffers(|it| it.receives).into_iter().map(range));
        ranges.extend(ledger.signals().map(|at| at.cast_const()..at.wrapping_add(64)));
        ranges.sort_by_key(|range| (range.start, range.end));
        assert_eq!(ranges.len(), 3 + 4 * window);
        assert!(ranges.is_sorted_by(|a, b| a.end <= b.start) && ranges[0].start == ledger.base);
        assert!(ranges.last().unwrap().end <= ledger.base.wrapping_add(ledger.memory.len()));
    }
}

#[test]
fn a_window_is_filled_counted_and_checked() {
    for spoiled in [None, Some(2)] {
        let [mut sender, mut receiver] = [0, 1].map(|rank| ledger(&pair(rank, 100, 3)));
        let (mut from, mut to) = (
            sender.take_send_slots(0, 3).unwrap(),
            receiver.take_receive_slots(0, 3, 100).unwrap(),
        );
        assert!(
            sender.take_send_slots(0, 1).is_err()
                && receiver.incoming(0, 1).is_err()
                && sender.is_busy()
        );
        for message in 0..3 {
            let (from, to) = (from.take(), to.take());
            // SAFETY: both slots have 100 bytes, and nothing else uses them.
            unsafe {
                sender.load(0, from, 100).unwrap();
                to.copy_from_nonoverlapping(from, 100);
                *to.add(99) ^= u8::from(spoiled == Some(message));
            }
        }
        // SAFETY: the copies are done.
        unsafe { receiver.receives_reaped(0, |_| 100) };
        let Tally { received, received_bytes, verified, .. } = receiver.tally;
        assert_eq!(
            [received, received_bytes, verified],
            [3, 300, 3 - u64::from(spoiled.is_some())]
        );
        assert_eq!((receiver.fault.is_some(), receiver.is_busy()), (spoiled.is_some(), false));
    }
}

#[test]
fn operations_go_round_the_ring_and_lend_only_free_slots() {
    let mut ledger = ledger(&pair(0, 8, 3));
    for number in 0..7u8 {
        let mut take = ledger.take_operation_slots(2).unwrap();
        let slots = [take(), take()];
        assert!(ledger.take_operation_slots(2).is_err());
        assert!(!slots.contains(&ledger.free_slots(0).exactly_one().ok().unwrap().as_mut_ptr()));
        // SAFETY: the slot has 8 bytes, and both operations are then done.
        unsafe {
            slots[1].write_bytes(number, 8);
            ledger.operations_completed(2);
        }
        assert_eq!(ledger.last_result().unwrap(), [number; 8]);
    }
}

#[test]
fn records_are_packed_only_from_inside_the_region_into_a_slot_that_holds_them() {
    let gathering = Some(Gathering { region: PAGE, records: None });
    let mut ledger = ledger(&Wiring { gathering, ..pair(0, 10, 2) });
    let span = |offset, len| Span { offset, len };
    ledger.pack(1, &[span(PAGE - 10, 4), span(PAGE - 6, 6)]).unwrap();
    let mut expected = [0; 10];
    content::fill_source(PAGE - 10, &mut expected);
    assert_eq!(ledger.send_buffers()[1], expected);
    for (index, record) in
        [(0, span(PAGE - 3, 4)), (0, span(usize::MAX, 4)), (0, span(0, 11)), (2, span(0, 1))]
    {
        assert!(ledger.pack(index, &[record]).is_err());
    }
}
