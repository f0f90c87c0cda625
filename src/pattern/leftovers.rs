//! What timed messages leave in the buffers. They all carry one byte that is new for each visit,
//! so they can be checked afterwards at no cost to the loop.

use crate::transport::{Landing, Ledger, Tally};
use crate::{Error, Result, failed};

/// No message starts with this, so it marks a buffer in which none has landed.
pub const UNTOUCHED: u8 = 0;

pub fn mark<'a>(buffers: Vec<impl Into<Landing<'a>>>) {
    buffers.into_iter().for_each(|buffer| buffer.into().set_first(UNTOUCHED));
}

/// Checks the buffers in which the messages of `landed` have arrived since they were marked, and
/// says how many there were.
pub fn check<'a>(
    buffers: Vec<impl Into<Landing<'a>>>,
    landed: Tally,
    is_sound: impl Fn(u8) -> bool,
) -> Result<u64> {
    let buffers: Vec<Landing> = buffers.into_iter().map(Into::into).collect();
    let Some(size) = buffers.first().map(Landing::size) else { return Ok(0) };
    // Of messages whose sizes were drawn, only the first byte is sure to be there.
    let are_whole = landed.received_bytes == landed.received * size as u64;
    let len = if are_whole { size } else { 1 };
    let mut count = 0;
    for buffer in buffers.iter().filter(|it| it.first().is_some_and(|first| first != UNTOUCHED)) {
        buffer.first_unsound(len, &is_sound).map_or(Ok(()), |at| Err(wrong_at(at)))?;
        count += 1;
    }
    if count == 0 && are_whole && landed.received_bytes > 0 {
        return Err(wrong_at(0));
    }
    Ok(count)
}

pub fn wrong_at(byte: usize) -> Error {
    failed!(
        "verification failed: what the timed samples delivered is wrong or missing at byte {byte}. \
         Check the link, the adapter and the library"
    )
}

/// Counts so many messages as verified, or keeps the fault for the end of the pass.
#[inline]
pub fn report(ledger: &mut Ledger, checked: Result<u64>) {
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
        check(buffers.iter_mut().map(|it| &mut it[..]).collect::<Vec<_>>(), landed, |byte| {
            byte == 7
        })
        .ok()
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
