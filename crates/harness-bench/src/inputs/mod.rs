//! Generates seeded inputs. At scale 1, each has the size that its case group describes.

pub mod claude;
pub mod edited_file;
pub mod hansard;
pub mod large_files;
pub mod project;
pub mod text;
pub mod work_tree;
