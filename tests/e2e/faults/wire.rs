//! The network between the senders and the server. It can stall and cut, and it is the witness of
//! every acknowledgement that crosses it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use gpuledger_api::v1;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// Every position that was given for each batch.
pub(super) type Acknowledged = BTreeMap<(String, i64), Vec<i64>>;

#[derive(Default)]
struct Seen {
    acknowledged: Acknowledged,
    /// What may yet be sent before the wire fails.
    bytes_left: Option<usize>,
    is_cutting: bool,
}

#[derive(Clone)]
pub(super) struct Wire {
    pub(super) url: String,
    /// With none, everything waits.
    server: watch::Sender<Option<String>>,
    seen: Arc<Mutex<Seen>>,
}

impl Wire {
    pub(super) async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let wire = Self { url, server: watch::Sender::new(None), seen: Arc::default() };
        let own = wire.clone();
        tokio::spawn(async move {
            while let Ok((sender, _)) = listener.accept().await {
                tokio::spawn(own.clone().carry(sender));
            }
        });
        wire
    }

    pub(super) fn lead_to(&self, url: Option<&str>) {
        self.server.send_replace(url.map(|it| it.trim_start_matches("http://").to_owned()));
    }

    /// At that byte, it cuts the connection or else stalls all of them.
    pub(super) fn fail_after(&self, bytes_left: Option<usize>, is_cutting: bool) {
        let mut seen = self.seen.lock().unwrap();
        (seen.bytes_left, seen.is_cutting) = (bytes_left, is_cutting);
    }

    pub(super) fn is_held(&self) -> bool {
        self.server.borrow().is_none()
    }

    pub(super) fn acknowledged(&self) -> Acknowledged {
        self.seen.lock().unwrap().acknowledged.clone()
    }

    async fn way(&self) -> Option<String> {
        self.server.subscribe().wait_for(Option::is_some).await.ok()?.clone()
    }

    async fn carry(self, sender: TcpStream) -> Option<()> {
        let server = TcpStream::connect(self.way().await?).await.ok()?;
        [&sender, &server].iter().for_each(|it| _ = it.set_nodelay(true));
        let ((from_sender, to_sender), (from_server, to_server)) = (sender.into_split(), server.into_split());
        tokio::select! {
            ended = self.carry_requests(from_sender, to_server) => ended,
            ended = self.carry_answers(from_server, to_sender) => ended,
        }
    }

    async fn carry_requests(&self, mut from: OwnedReadHalf, mut to: OwnedWriteHalf) -> Option<()> {
        let mut bytes = vec![0; 4096];
        loop {
            let length = from.read(&mut bytes).await.ok().filter(|length| *length > 0)?;
            let failure = {
                let mut seen = self.seen.lock().unwrap();
                let failure =
                    seen.bytes_left.take_if(|left| *left < length).map(|left| (left, seen.is_cutting));
                seen.bytes_left.iter_mut().for_each(|left| *left -= length);
                failure
            };
            let (before, after) = bytes[..length].split_at(failure.map_or(0, |it| it.0));
            to.write_all(before).await.ok()?;
            if let Some((_, is_cutting)) = failure {
                self.lead_to(None);
                (!is_cutting).then_some(())?;
            }
            self.way().await?;
            to.write_all(after).await.ok()?;
        }
    }

    /// Reads HTTP/2 frames, and the gRPC messages in those of data.
    async fn carry_answers(&self, mut from: OwnedReadHalf, mut to: OwnedWriteHalf) -> Option<()> {
        let mut unread: HashMap<Vec<u8>, Vec<u8>> = HashMap::new();
        loop {
            let mut frame = vec![0; 9];
            from.read_exact(&mut frame).await.ok()?;
            frame.resize(9 + u32::from_be_bytes([0, frame[0], frame[1], frame[2]]) as usize, 0);
            from.read_exact(&mut frame[9..]).await.ok()?;
            let data = unread.entry(frame[5..9].to_vec()).or_default();
            data.extend(if frame[3] == 0 { &frame[9..] } else { &[] });
            while let Some(end) = data
                .get(1..5)
                .map(|it| 5 + u32::from_be_bytes(it.try_into().unwrap()) as usize)
                .filter(|end| *end <= data.len())
            {
                let answer = v1::StreamSamplesResponse::decode(&data.drain(..end).as_slice()[5..]).unwrap();
                if answer.outcome() != v1::BatchOutcome::Absent {
                    let mut seen = self.seen.lock().unwrap();
                    seen.acknowledged
                        .entry((answer.stream_id, answer.sequence))
                        .or_default()
                        .push(answer.position);
                }
            }
            to.write_all(&frame).await.ok()?;
        }
    }
}
