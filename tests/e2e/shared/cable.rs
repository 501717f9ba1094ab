//! The network around one server. When it is cut, bytes wait and arrive late, as they do when a link comes back.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::spawn;

/// Cuts the network as a server sends something.
#[derive(Clone, Copy)]
pub(crate) struct Trap {
    /// Whether these bytes are of the kind that it waits for.
    pub(crate) matches: fn(&[u8]) -> bool,
    /// How many of that kind pass first.
    pub(crate) skip_count: i64,
    /// Whether the bytes still arrive, so that only their answer is held.
    pub(crate) lets_through: bool,
}

#[derive(Default)]
struct State {
    is_cut: bool,
    trap: Option<Trap>,
}

/// Cuts and mends all the cables that were laid through it.
#[derive(Clone, Default)]
pub(crate) struct Switch(Arc<(Mutex<State>, Condvar)>);

/// A signed note's signature line, which a close commits with each statement.
pub(crate) fn is_signed(bytes: &[u8]) -> bool {
    let mark = "\n\u{2014} gpuledger/".as_bytes();
    bytes.windows(mark.len()).any(|window| window == mark)
}

impl Switch {
    pub(crate) fn cut(&self) {
        self.0.0.lock().unwrap().is_cut = true;
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.0.0.lock().unwrap().is_cut
    }

    pub(crate) fn set(&self, trap: Trap) {
        self.0.0.lock().unwrap().trap = Some(trap);
    }

    pub(crate) fn mend(&self) {
        *self.0.0.lock().unwrap() = State::default();
        self.0.1.notify_all();
    }

    /// Returns a port that leads to `target`.
    pub(crate) fn lay(&self, target: u16) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let switch = self.clone();
        spawn(move || {
            for caller in listener.incoming().flatten() {
                let Ok(callee) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                for (from, to) in [(&caller, &callee), (&callee, &caller)] {
                    let may_trap = std::ptr::eq(from, &caller);
                    let (switch, from, to) =
                        (switch.clone(), from.try_clone().unwrap(), to.try_clone().unwrap());
                    spawn(move || switch.carry(from, to, may_trap));
                }
            }
        });
        port
    }

    fn carry(&self, mut from: TcpStream, mut to: TcpStream, may_trap: bool) {
        let _ = to.set_nodelay(true);
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            let bytes = &buffer[..length];
            if !(may_trap && self.springs_behind(bytes)) {
                drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |state| state.is_cut));
            }
            if length == 0 || to.write_all(bytes).is_err() {
                let _ = to.shutdown(Shutdown::Write);
                return;
            }
        }
    }

    /// Springs the trap if it is for `bytes`. Returns whether they are to pass all the same.
    fn springs_behind(&self, bytes: &[u8]) -> bool {
        let mut state = self.0.0.lock().unwrap();
        let is_due = |trap: &mut Trap| {
            trap.skip_count -= i64::from((trap.matches)(bytes));
            trap.skip_count < 0
        };
        let Some(trap) = state.trap.take_if(is_due) else { return false };
        state.is_cut = true;
        trap.lets_through
    }
}
