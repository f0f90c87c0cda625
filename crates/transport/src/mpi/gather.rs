//! Scattered records as derived datatypes.

use std::ffi::c_int;

use super::ffi::{self, MPI_Aint, call};
use super::library::{Described, Envelope, MpiEndpoint};
use crate::Result;
use crate::{Gather, Span};

impl Gather for MpiEndpoint {
    fn describe(&mut self, records: &[Span]) -> Result<()> {
        let Described { messages, lens, offsets } = &mut self.library.described;
        lens.clear();
        offsets.clear();
        for &span in records {
            self.ledger.record(span)?;
            lens.push(span.len as c_int);
            offsets.push(span.offset as MPI_Aint);
        }
        let (count, mut datatype) = (records.len() as c_int, ffi::no_datatype());
        // SAFETY: both arrays have `count` entries, which MPI copies.
        unsafe {
            call!(MPI_Type_create_hindexed(
                count,
                lens.as_ptr(),
                offsets.as_ptr(),
                ffi::byte(),
                &raw mut datatype
            ))?;
            call!(MPI_Type_commit(&raw mut datatype))?;
        }
        messages.push((datatype, records.iter().map(|span| span.len).sum()));
        Ok(())
    }

    fn post_described(&mut self) -> Result<()> {
        let (source, route) = (self.ledger.record(Span::default())?, &mut self.routes[0]);
        let Envelope { rank, tag, comm } = route.payload.to;
        for (mut datatype, len) in self.library.described.messages.drain(..) {
            let mut request = ffi::no_request();
            // SAFETY: the records are in the source region, which `drop` keeps while a send is
            // posted. MPI lets a pending send outlive its datatype.
            unsafe {
                call!(MPI_Isend(source.cast(), 1, datatype, rank, tag, comm, &raw mut request))?;
                route.sends.push(request);
                call!(MPI_Type_free(&raw mut datatype))?;
            }
            self.ledger.count_sent(1, len);
        }
        Ok(())
    }
}
