#![allow(clippy::unwrap_used)]

mod claims;
mod distance;
mod fakes;
mod far_tier;
mod overflow;
mod prefetching;
mod sharing;
mod storing;
mod waiting;
