using TcpKv.Engine;
using TcpKv.Wire;

namespace TcpKv.Services.Ingest;

/// <summary>Ingest without a log: messages are counted, acknowledged and dropped.</summary>
internal sealed class DroppingHandler(IngestSettings settings) : IngestHandler(settings)
{
    protected override void Accept(ReadOnlySpan<byte> messages, ref Outbox outbox)
    {
        MarkSafe(Received);
        while (AcksEachMessage && !messages.IsEmpty)
        {
            messages = messages[IngestFrame.ParseMessage(messages, out ulong id, out _)..];
            AcknowledgeOne(id, ref outbox);
        }
    }
}
