package wire

import (
	"testing"

	"rookery/internal/replication"
)

func TestOriginIsReadOnlyIfItIsWhole(t *testing.T) {
	origin := replication.Origin{ID: -7, Since: 2, Through: 5, Start: 0x100000009}
	offer := OriginOffer{Origin: origin, Serving: true}
	info := LearnerInfo{ID: 2, ExactTruncate: true, Last: 0x500000001, Origin: origin}
	offerData, infoData := LeaderInfoData(offer), info.Encode()
	if got := ParseOriginOffer(offerData); got != offer || !OffersKeyring(offerData) {
		t.Errorf("LEADERINFO gives %+v, want %+v", got, offer)
	}
	if got, err := ParseLearnerInfo(infoData); got != info || err != nil {
		t.Errorf("FOLLOWERINFO gives %+v, %v; want %+v", got, err, info)
	}
	for size := range offerData {
		if got := ParseOriginOffer(offerData[:size]); got.ID != 0 {
			t.Errorf("%d bytes of LEADERINFO give %+v", size, got)
		}
	}
	const withoutOrigin = 24
	for size := withoutOrigin; size < len(infoData); size++ {
		if got, err := ParseLearnerInfo(infoData[:size]); got.Origin.ID != 0 || !got.ExactTruncate || err != nil {
			t.Errorf("%d bytes of FOLLOWERINFO give %+v, %v", size, got, err)
		}
	}
	offerData[len(offerData)-10]++
	if got := ParseOriginOffer(offerData); got.ID != 0 {
		t.Errorf("a damaged origin is read as %+v", got)
	}
}
