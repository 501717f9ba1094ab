//! Which moment a read is of, and where a page of a list begins.

use gpuledger_api::fields::{optional_instant, stamp};
use gpuledger_api::{clock, v1};
use gpuledger_core::{Instant, Invalid};
use gpuledger_ledger::{AsOf, Ledger, Snapshot};
use prost::Message;

use crate::failure::Answer;

/// A gRPC client takes 4 MiB by default, which leaves room for an answer's other fields.
pub(crate) const PAGE_BYTES_MAX: usize = 4_000_000;
/// The most that an item's field number and length take.
const ITEM_HEAD_BYTES: usize = 5;

/// The ledger at the moment that a request names, or as it is now.
pub(crate) fn snapshot(ledger: &Ledger, as_of: Option<v1::AsOf>) -> Answer<Snapshot<'_>> {
    let v1::AsOf { position, time } = as_of.unwrap_or_default();
    let time = optional_instant("as_of.time", time)?;
    Ok(ledger.snapshot(AsOf { position, time }, clock::now())?)
}

/// The moment of `snapshot`, for a response. A client can pass it back to read the same again.
pub(crate) fn as_of(snapshot: &Snapshot) -> Option<v1::AsOf> {
    Some(v1::AsOf { position: Some(snapshot.position), time: stamp(snapshot.time) })
}

/// What a page token holds. It has the first page's moment, so that all pages are read from one snapshot.
#[derive(Clone, PartialEq, Message)]
struct PageToken {
    #[prost(int64, tag = "1")]
    position: i64,
    #[prost(int64, tag = "2")]
    time_ms: i64,
    #[prost(string, tag = "3")]
    cursor: String,
    /// The checksum of the request that the token belongs to.
    #[prost(fixed32, tag = "4")]
    request_crc: u32,
}

/// One page of a list: what to read it from, where it begins and how long it may be.
pub(crate) struct Page<'a> {
    pub(crate) snapshot: Snapshot<'a>,
    pub(crate) size: usize,
    /// Where the page before this one ended, as given to [`Self::fill`]. `None` on the first page.
    pub(crate) cursor: Option<String>,
    /// The request without its paging fields, encoded.
    request: Vec<u8>,
}

/// What all the pages of one list have in common.
#[derive(PartialEq, Eq)]
pub(crate) struct ListId {
    position: i64,
    time: Instant,
    request: Vec<u8>,
}

/// How many items a list's page has when the request does not say, and at most.
#[derive(Clone, Copy)]
pub(crate) struct PageSizes {
    pub(crate) default: usize,
    pub(crate) max: usize,
}

/// A list request's own paging fields.
pub(crate) struct Paging {
    size: i32,
    token: String,
    as_of: Option<v1::AsOf>,
}

impl Paging {
    /// Takes the fields out, so that what is left of the request is the same on every page.
    pub(crate) fn take(size: &mut i32, token: &mut String, as_of: Option<v1::AsOf>) -> Self {
        Self { size: std::mem::take(size), token: std::mem::take(token), as_of }
    }

    /// Opens the page that was asked for. `request` is what [`Self::take`] left, and a token
    /// must belong to it.
    pub(crate) fn open<'a>(
        self,
        ledger: &'a Ledger,
        request: &impl Message,
        sizes: PageSizes,
    ) -> Answer<Page<'a>> {
        let size = match usize::try_from(self.size) {
            Ok(0) => sizes.default,
            Ok(size) => size.min(sizes.max),
            Err(_) => return Err(Invalid::new("it is negative", "give 0 or more").at("page_size").into()),
        };

        let request = request.encode_to_vec();
        if self.token.is_empty() {
            return Ok(Page { snapshot: snapshot(ledger, self.as_of)?, size, cursor: None, request });
        }

        let token = hex::decode(&self.token).ok().and_then(|bytes| PageToken::decode(bytes.as_slice()).ok());
        let token =
            token.filter(|token| token.request_crc == crc32fast::hash(&request)).ok_or_else(foreign_token)?;
        let as_of = AsOf { position: Some(token.position), time: Some(Instant::from_millis(token.time_ms)?) };
        Ok(Page {
            snapshot: ledger.snapshot(as_of, clock::now())?,
            size,
            cursor: Some(token.cursor),
            request,
        })
    }
}

/// The error for a page token that is malformed, or is from another request.
pub(crate) fn foreign_token() -> Invalid {
    Invalid::new("it is not from this list", "pass it back as given, with the other fields unchanged")
        .at("page_token")
}

impl Page<'_> {
    pub(crate) fn list_id(&self) -> ListId {
        ListId { position: self.snapshot.position, time: self.snapshot.time, request: self.request.clone() }
    }

    pub(crate) fn next_token(&self, cursor: impl ToString) -> String {
        let token = PageToken {
            position: self.snapshot.position,
            time_ms: self.snapshot.time.millis(),
            cursor: cursor.to_string(),
            request_crc: crc32fast::hash(&self.request),
        };
        hex::encode(token.encode_to_vec())
    }

    /// The cursor, for the lists that keep a number in it.
    pub(crate) fn number(&self) -> Answer<Option<i64>> {
        let Some(cursor) = &self.cursor else { return Ok(None) };
        Ok(Some(cursor.parse().map_err(|_| foreign_token())?))
    }

    /// The page's items, and the token for what follows if anything does.
    pub(crate) fn fill<T>(
        &self,
        items: impl Iterator<Item = Answer<T>>,
        cursor_after: impl Fn(&T) -> String,
    ) -> Answer<(Vec<T>, String)> {
        let mut items: Vec<T> = items.take(self.size + 1).collect::<Answer<_>>()?;
        let has_more = items.len() > self.size;
        items.truncate(self.size);
        let token = match items.last() {
            Some(last) if has_more => self.next_token(cursor_after(last)),
            _ => String::new(),
        };
        Ok((items, token))
    }

    /// Like [`Self::fill`], for a list whose cursor is a count of items. `seen` came on earlier pages.
    pub(crate) fn fill_after<T>(
        &self,
        seen: i64,
        items: impl IntoIterator<Item = T>,
    ) -> Answer<(Vec<T>, String)> {
        let rest = (1..).zip(items).filter(|(number, _)| *number > seen);
        let (numbered, token) = self.fill(rest.map(Ok), |(number, _)| number.to_string())?;
        Ok((numbered.into_iter().map(|(_, item)| item).collect(), token))
    }

    /// This page's part of `all`, a list whose cursor is a count of items. It takes at most `room` bytes.
    pub(crate) fn part_of<'l, T>(
        &self,
        all: &'l [T],
        room: usize,
        size_of: impl Fn(&T) -> usize,
    ) -> Answer<(&'l [T], String)> {
        let seen = usize::try_from(self.number()?.unwrap_or(0)).map_err(|_| foreign_token())?;
        let rest = all.get(seen..).unwrap_or_default();
        let count = fitting_count(rest.iter().take(self.size).map(size_of), room);
        let token = if count < rest.len() { self.next_token(seen + count) } else { String::new() };
        Ok((&rest[..count], token))
    }
}

/// How many items of these sizes fit in `room` bytes. The first always does, so that a list gets to its end.
pub(crate) fn fitting_count(sizes: impl Iterator<Item = usize>, room: usize) -> usize {
    let mut total = 0;
    let fits = |(index, size): &(usize, usize)| {
        total += size + ITEM_HEAD_BYTES;
        total <= room || *index == 0
    };
    sizes.enumerate().take_while(fits).count()
}
