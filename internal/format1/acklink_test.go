package format1

import (
	"math"
	"strings"
	"testing"
)

func TestALongAckLinkStillVerifies(t *testing.T) {
	secret := []byte("0123456789abcdef0123456789abcdef")
	const sent = "qcqpdqvrgqdxg5lqobxxe5cufuyto2k6pr6pyavecpn7wvg7"
	if got, ok := VerifyAckLink(secret, sent); !ok || got != (AckLink{Policy: "support", Key: "T-17", Opening: 1_800_000_000_000}) {
		t.Errorf("got %+v, %v", got, ok)
	}
	for i := range sent {
		for _, damaged := range []string{sent[:i], sent[:i] + "9" + sent[i+1:], sent[:i] + "a" + sent[i:]} {
			if _, ok := VerifyAckLink(secret, damaged); ok {
				t.Errorf("%q verified", damaged)
			}
		}
	}
	longest := AckLink{Policy: strings.Repeat("p", 64), Key: strings.Repeat("🔥", 255), Opening: math.MaxUint64}
	if got, ok := VerifyAckLink(secret, SignAckLink(secret, longest)); !ok || got != longest {
		t.Errorf("the longest gives %+v, %v", got, ok)
	}
	if _, ok := VerifyAckLink(nil, SignAckLink(nil, longest)); ok {
		t.Error("a token verified without a secret")
	}
}
