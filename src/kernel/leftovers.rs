//! What timed messages leave in the buffers. They all carry one byte that is new for each visit,
//! so they can be checked afterwards at no cost to the loop.

use crate::transport::{Ledger, Tally};
use crate::{Error, failed};

/// No message starts with this, so it marks a buffer in which none has landed.
pub(super) const UNTOUCHED: u8 = 0;

pub(super) fn mark(buffers: Vec<&mut [u8]>) {
    buffers.into_iter().filter_map(<[u8]>::first_mut).for_each(|first| *first = UNTOUCHED);
}

/// Checks the buffers in which the messages of `landed` have arrived since they were marked, and
/// says how many there were.
pub(super) fn check(
    buffers: Vec<&mut [u8]>,
    landed: Tally,
    is_sound: impl Fn(u8) -> bool,
) -> Result<u64, Error> {
    let Some(size) = buffers.first().map(|buffer| buffer.len()) else { return Ok(0) };
    // Of messages whose sizes were drawn, only the first byte is sure to be there.
    let are_whole = landed.received_bytes == landed.received * size as u64;
    let len = if are_whole { size } else { 1 };
    let mut count = 0;
    for buffer in buffers.iter().filter(|it| it.first().is_some_and(|&first| first != UNTOUCHED)) {
        check_bytes(&buffer[..len], &is_sound)?;
        count += 1;
    }
    if count == 0 && are_whole && landed.received_bytes > 0 {
        return Err(wrong_at(0));
    }
    Ok(count)
}

pub(super) fn check_bytes(bytes: &[u8], is_sound: impl Fn(u8) -> bool) -> Result<(), Error> {
    // Without an early exit, the compiler looks at many bytes at once.
    if bytes.iter().fold(true, |all, &byte| all & is_sound(byte)) {
        return Ok(());
    }
    Err(wrong_at(bytes.iter().take_while(|&&byte| is_sound(byte)).count()))
}

pub(super) fn wrong_at(byte: usize) -> Error {
    failed!(
        "verification failed: what the timed samples delivered is wrong or missing at byte {byte}. \
         Check the link, the adapter and the library"
    )
}

pub(super) fn report(ledger: &mut Ledger, checked: Result<u64, Error>) {
    match checked {
        Ok(count) => ledger.tally.verified += count,
        Err(fault) => ledger.checked(Err(fault)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(mut buffers: [[u8; 3]; 2], received_bytes: u64) -> Option<u64> {
        let landed = Tally { received: 2, received_bytes, ..Tally::default() };
        check(buffers.iter_mut().map(|it| &mut it[..]).collect(), landed, |byte| byte == 7).ok()
    }

    #[test]
    fn spoiled_and_missing_messages_are_found_and_unused_buffers_are_not() {
        assert_eq!(verdict([[7, 7, 7], [0, 9, 9]], 6), Some(1));
        assert_eq!(verdict([[7, 7, 7], [7, 7, 6]], 6), None);
        assert_eq!(verdict([[0, 7, 7], [0, 7, 7]], 6), None);
        assert_eq!(verdict([[7, 9, 9], [7, 7, 9]], 3), Some(2));
        assert_eq!(verdict([[6, 9, 9], [7, 7, 9]], 3), None);
    }
}
