//! Some items of a document's array, which are read only while they are used.

use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use serde::ser::{Error as _, SerializeSeq};
use serde::{Serialize, Serializer};

use super::array_index::{ArrayItem, IndexedArray};
use crate::error::{IoResultExt, Result};
use crate::list_limit::ListLimit;

/// Prompts or transcript entries. It is serialized as an array, in bounded memory.
#[derive(Debug)]
pub struct ItemList<Item> {
    array: Arc<IndexedArray>,
    /// Positions in the sorted array, in ascending order.
    position_ranges: Vec<Range<usize>>,
    item_type: PhantomData<Item>,
}

impl<Item: ArrayItem> ItemList<Item> {
    pub(crate) fn new(array: &Arc<IndexedArray>, positions: Range<usize>) -> Self {
        Self {
            array: Arc::clone(array),
            position_ranges: vec![positions],
            item_type: PhantomData,
        }
    }

    pub(crate) fn from_limit(array: &Arc<IndexedArray>, limit: ListLimit) -> Self {
        Self::new(array, limit.select_positions(array.count_items()))
    }

    /// Returns the number of items, without reading them.
    pub fn count_items(&self) -> usize {
        self.position_ranges.iter().map(Range::len).sum()
    }

    fn iter_positions(&self) -> impl Iterator<Item = usize> {
        self.position_ranges.iter().cloned().flatten()
    }

    /// Reads the items in order. It fails only if their file is changed in place or unreadable.
    pub fn iter_items(&self) -> impl Iterator<Item = Result<Item>> {
        let mut segments = self.array.segments.iter();
        let mut items = Vec::new().into_iter();
        // The position after the segment that `items` are from.
        let mut end_position = 0;
        let mut read_item = move |position: usize| -> io::Result<Item> {
            while position >= end_position {
                let segment = segments.next().ok_or(io::ErrorKind::UnexpectedEof)?;
                end_position += segment.run.count;
                if position < end_position {
                    items = self.array.read_segment(segment)?.into_iter();
                }
            }
            let skipped_count = items.len().checked_sub(end_position - position);
            let item = skipped_count.and_then(|count| items.nth(count));
            item.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
        };
        self.iter_positions()
            .map(move |position| read_item(position).with_path(&self.array.path))
    }

    /// Keeps the items for which `predicate` is true, and of them those within `limit`.
    pub fn filter_items(
        mut self,
        predicate: &dyn Fn(&Item) -> bool,
        limit: ListLimit,
    ) -> Result<Self> {
        let mut positions = Vec::new();
        for (position, item) in self.iter_positions().zip(self.iter_items()) {
            if limit == ListLimit::First(positions.len()) {
                break;
            }
            if predicate(&item?) {
                positions.push(position);
            }
        }
        self.position_ranges = positions[limit.select_positions(positions.len())]
            .chunk_by(|position, next_position| position + 1 == *next_position)
            .map(|run| run[0]..run[0] + run.len())
            .collect();
        Ok(self)
    }
}

impl<Item: ArrayItem> Serialize for ItemList<Item> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut sequence = serializer.serialize_seq(Some(self.count_items()))?;
        for item in self.iter_items() {
            sequence.serialize_element(&item.map_err(S::Error::custom)?)?;
        }
        sequence.end()
    }
}
