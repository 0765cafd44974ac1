#![allow(clippy::unwrap_used)]

mod fakes;
mod sharing;
mod storing;
mod waiting;
