-- A long entry has each of its terms once. This then gives the index in `terms` of each word, in two bytes, low first.
ALTER TABLE search_entries ADD COLUMN term_order {blob};
