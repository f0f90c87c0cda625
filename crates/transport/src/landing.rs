//! A buffer that an adapter may write at any time, and that therefore lends no slice.

use std::marker::PhantomData;

pub struct Landing<'a> {
    start: *mut u8,
    len: usize,
    _buffer: PhantomData<&'a mut [u8]>,
}

impl<'a> From<&'a mut [u8]> for Landing<'a> {
    fn from(buffer: &'a mut [u8]) -> Self {
        // SAFETY: the slice is borrowed for as long.
        unsafe { Self::new(buffer.as_mut_ptr(), buffer.len()) }
    }
}

impl Landing<'_> {
    /// # Safety
    /// The bytes stay mapped and initialised, and no Rust code has a reference to them.
    pub(crate) unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self { start, len, _buffer: PhantomData }
    }

    pub fn size(&self) -> usize {
        self.len
    }

    pub fn first(&self) -> Option<u8> {
        // SAFETY: there is such a byte.
        (self.len > 0).then(|| unsafe { self.start.read_volatile() })
    }

    pub fn set_first(&mut self, byte: u8) {
        if self.len > 0 {
            // SAFETY: there is such a byte.
            unsafe { self.start.write_volatile(byte) }
        }
    }

    /// Where the first unsound one is among the first `len` bytes.
    pub fn first_unsound(&self, len: usize, is_sound: impl Fn(u8) -> bool) -> Option<usize> {
        const PIECE: usize = 512;
        // SAFETY: it is called only with places inside the buffer.
        let is_sound_at = |at: usize| is_sound(unsafe { self.start.add(at).read() });
        let len = len.min(self.len);
        // Without an early exit within a piece, the compiler looks at many bytes at once.
        let is_whole =
            |&start: &usize| (0..PIECE).fold(true, |all, at| all & is_sound_at(start + at));
        let whole = (0..len / PIECE).map(|piece| piece * PIECE).take_while(is_whole).count();
        (whole * PIECE..len).find(|&at| !is_sound_at(at))
    }
}
