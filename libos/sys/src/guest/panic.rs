//! A panic stops the PE. The fabric adds the backtrace, and the launcher the symbols.

use core::fmt::{self, Write};
use core::panic::PanicInfo;

use skerry_abi::dtu::{Command, HEADER_BYTES, MAX_MESSAGE_BYTES, Mailbox, Payload};

use super::{heap, issue, mailboxes};

/// As much text as fits the spare outbox.
struct Report {
    len: usize,
}

impl Write for Report {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let count = text.len().min(MAX_MESSAGE_BYTES - self.len);
        let offset = Mailbox::Spare.outbox_offset() as usize + HEADER_BYTES + self.len;
        // SAFETY: the bytes fit the outbox, and whoever had it open never runs again.
        unsafe { mailboxes().add(offset).copy_from(text.as_ptr(), count) };
        self.len += count;
        Ok(())
    }
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    let mut report = Report { len: 0 };
    let _ = write!(report, "{}", info.message());
    if let Some(cause) = heap::failure() {
        let _ = write!(report, " (the heap could not grow: {cause})");
    }
    loop {
        let _ = issue(Command::Panic {
            payload: Payload { mailbox: Mailbox::Spare, len: report.len as u16 },
        });
    }
}
