//! Metrics as Prometheus sends and serves them.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;

use prost::Message;
use serde_json::{Value, json};

use crate::support::Server;

/// The start of June 2026.
pub(super) const JUNE_MS: i64 = 1_780_272_000_000;
pub(super) const VERSION_1: &str = "application/x-protobuf";

pub(super) type Labels = BTreeMap<String, String>;

/// One point of one series.
#[derive(Clone)]
pub(super) struct Scraped {
    pub(super) labels: Labels,
    pub(super) time_ms: i64,
    pub(super) value: f64,
}

#[derive(Message)]
pub(super) struct WriteRequest {
    #[prost(message, repeated, tag = "1")]
    pub(super) series: Vec<TimeSeries>,
}

#[derive(Message)]
pub(super) struct TimeSeries {
    #[prost(btree_map = "string, string", tag = "1")]
    pub(super) labels: Labels,
    #[prost(message, repeated, tag = "2")]
    pub(super) points: Vec<Point>,
}

#[derive(Message)]
pub(super) struct Point {
    #[prost(double, tag = "1")]
    pub(super) value: f64,
    #[prost(int64, tag = "2")]
    pub(super) time_ms: i64,
}

pub(super) fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect()
}

fn by_series<'a>(points: impl IntoIterator<Item = &'a Scraped>) -> BTreeMap<&'a Labels, BTreeMap<i64, f64>> {
    let mut series: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    points.into_iter().for_each(|it| _ = series.entry(&it.labels).or_default().insert(it.time_ms, it.value));
    series
}

pub(super) fn as_answer<'a>(points: impl IntoIterator<Item = &'a Scraped>) -> Value {
    let value = |(time_ms, value): (i64, f64)| json!([time_ms as f64 / 1000.0, value.to_string()]);
    let series = by_series(points).into_iter();
    let result = series.map(|(labels, points)| json!({ "metric": labels, "values": Vec::from_iter(points.into_iter().map(value)) }));
    json!({ "status": "success", "data": { "resultType": "matrix", "result": Vec::from_iter(result) } })
}

pub(super) fn as_text<'a>(points: impl IntoIterator<Item = &'a Scraped>) -> String {
    let line = |it: &Scraped| {
        let pairs = it
            .labels
            .iter()
            .filter(|(name, _)| *name != "__name__")
            .map(|(name, value)| format!("{name}=\"{value}\""));
        format!(
            "{}{{{}}} {} {}\n",
            it.labels["__name__"],
            Vec::from_iter(pairs).join(","),
            it.value,
            it.time_ms
        )
    };
    points.into_iter().map(line).collect()
}

pub(super) fn as_request<'a>(points: impl IntoIterator<Item = &'a Scraped>) -> Vec<u8> {
    let series = by_series(points).into_iter().map(|(labels, points)| TimeSeries {
        labels: labels.clone(),
        points: points.into_iter().map(|(time_ms, value)| Point { value, time_ms }).collect(),
    });
    snap::raw::Encoder::new()
        .compress_vec(&WriteRequest { series: series.collect() }.encode_to_vec())
        .unwrap()
}

/// Gives the status. `secret` may be empty.
pub(super) fn send(server: &Server, secret: &str, media_type: &str, body: &[u8]) -> u16 {
    let (mut socket, mut answer) =
        (TcpStream::connect(server.url.trim_start_matches("http://")).unwrap(), String::new());
    let token =
        if secret.is_empty() { String::new() } else { format!("Authorization: Bearer {}\n", secret.trim()) };
    let head = format!(
        "POST /api/v1/write HTTP/1.1\nHost: localhost\nConnection: close\n{token}Content-Type: {media_type}\nContent-Encoding: snappy\nContent-Length: {}\n\n",
        body.len()
    );
    socket.write_all(&[head.replace('\n', "\r\n").as_bytes(), body].concat()).unwrap();
    socket.read_to_string(&mut answer).unwrap();
    answer[9..12].parse().unwrap()
}

/// What a Prometheus that holds `points` answers to the range selector in a request's `head`.
pub(super) fn answer_query(points: &[Scraped], head: &str) -> Value {
    let head = head.replace("%3A", ":").replace("%5B", "[");
    let found = regex::Regex::new(r"\[(\d+)ms.*time=(\S+)").unwrap().captures(&head).unwrap();
    let end = gpuledger_api::fields::instant("time", found[2].parse().ok()).unwrap().millis();
    let range = end - found[1].parse::<i64>().unwrap()..=end;
    as_answer(points.iter().filter(|it| range.contains(&it.time_ms)))
}
