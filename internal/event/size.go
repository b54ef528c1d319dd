package event

// MessageSize is about what a message that nothing has happened to takes in an event, beside its route and recipient.
const MessageSize = 56

// failedSize is about what a failure adds to that, beside any long answer or reason.
const failedSize = 144

// StoredSize is what a message counts for in the store, beside its body. Nothing can be refused once it is accepted,
// so that is what it takes once it has failed.
func StoredSize(route, to, tag string) int {
	return MessageSize + failedSize + len(route) + len(to) + len(tag)
}
