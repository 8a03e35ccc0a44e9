package admission

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

const (
	recordPrefix = "v1:"
	// All of an object's annotations share 256 KiB.
	maxRecordText = 240 << 10
	maxRecordJSON = 16 << 20
)

var errRecordTooLarge = errors.New("the record does not fit in an annotation")

// storedRecord is format 1. The roster lies in columns that point into one
// table of names, which compresses to a fraction of a list of entries.
type storedRecord struct {
	Record
	// Spec is a digest of the budget's spec, by which an edit shows.
	Spec  string   `json:"spec"`
	Names []string `json:"names"`
	IDs   []string `json:"ids"`
	Nodes []int    `json:"nodes"`
	// Places has -1 where the place is the node.
	Places       []int    `json:"places"`
	Owners       []int    `json:"owners"`
	PassedPlaces []int    `json:"passedPlaces,omitempty"`
	PassedStamps []uint32 `json:"passedStamps,omitempty"`
}

// Encode returns the record as an annotation's value, tied to the digest of a budget's spec.
func (r *Record) Encode(specDigest string) (string, error) {
	var text strings.Builder
	text.WriteString(recordPrefix)
	armour := base64.NewEncoder(base64.StdEncoding, &text)
	zip := gzip.NewWriter(armour)
	if err := errors.Join(json.NewEncoder(zip).Encode(r.stored(specDigest)), zip.Close(), armour.Close()); err != nil {
		return "", fmt.Errorf("encode the record: %w", err)
	}
	if text.Len() > maxRecordText {
		return "", errRecordTooLarge
	}
	return text.String(), nil
}

func (r *Record) stored(specDigest string) *storedRecord {
	s := &storedRecord{Record: *r, Spec: specDigest}
	known := map[string]int{}
	name := func(name string) int {
		i, ok := known[name]
		if !ok {
			i = len(s.Names)
			known[name], s.Names = i, append(s.Names, name)
		}
		return i
	}
	for _, e := range r.Roster {
		place := -1
		if e.Place != e.Node {
			place = name(e.Place)
		}
		s.IDs, s.Nodes = append(s.IDs, e.ID), append(s.Nodes, name(e.Node))
		s.Places, s.Owners = append(s.Places, place), append(s.Owners, name(e.Owner))
	}
	for _, place := range slices.Sorted(maps.Keys(r.Passed)) {
		s.PassedPlaces, s.PassedStamps = append(s.PassedPlaces, name(place)), append(s.PassedStamps, r.Passed[place])
	}
	return s
}

// DecodeRecord reverses Encode.
func DecodeRecord(text string) (record *Record, specDigest string, err error) {
	body, ok := strings.CutPrefix(text, recordPrefix)
	if !ok {
		return nil, "", errors.New("the record has an unknown version")
	}
	zip, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(body)))
	if err != nil {
		return nil, "", fmt.Errorf("unpack the record: %w", err)
	}
	// Reading to the end is what verifies gzip's checksum.
	data, err := io.ReadAll(io.LimitReader(zip, maxRecordJSON))
	if err != nil {
		return nil, "", fmt.Errorf("unpack the record: %w", err)
	}
	var s storedRecord
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, "", fmt.Errorf("parse the record: %w", err)
	}
	record, err = s.record()
	return record, s.Spec, err
}

func (s *storedRecord) record() (*Record, error) {
	n := len(s.IDs)
	if len(s.Nodes) != n || len(s.Places) != n || len(s.Owners) != n || len(s.PassedPlaces) != len(s.PassedStamps) {
		return nil, errors.New("the record's columns differ in length")
	}
	var err error
	name := func(i int) string {
		if i < 0 || i >= len(s.Names) {
			err = errors.New("the record points outside its names")
			return ""
		}
		return s.Names[i]
	}
	r := s.Record
	r.Roster = slices.Grow(r.Roster, n)
	for i, id := range s.IDs {
		if i > 0 && id <= s.IDs[i-1] {
			return nil, errors.New("the record's roster is out of order")
		}
		e := Entry{ID: id, Node: name(s.Nodes[i]), Owner: name(s.Owners[i])}
		if e.Place = e.Node; s.Places[i] != -1 {
			e.Place = name(s.Places[i])
		}
		r.Roster = append(r.Roster, e)
	}
	if len(s.PassedPlaces) > 0 {
		r.Passed = make(map[string]uint32, len(s.PassedPlaces))
	}
	for i, place := range s.PassedPlaces {
		r.Passed[name(place)] = s.PassedStamps[i]
	}
	if err != nil {
		return nil, err
	}
	return &r, nil
}
