//! Renders a replay as text or as a web page.

mod annotation;
mod card;
pub mod follow;
mod format;
pub mod html;
pub mod text;
mod turn_list;
