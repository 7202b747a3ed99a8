using System.Buffers;
using System.Diagnostics.CodeAnalysis;
using TcpKv.Wire;

namespace TcpKv.Services.CoTcp;

/// <summary>
/// A connection's requests whose last part has yet to come. A refused request is kept, without its bytes, so that its
/// remaining parts can be recognized and dropped.
/// </summary>
internal sealed class UnfinishedMessages(ArrayPool<byte> pool) : IDisposable
{
    private readonly Dictionary<uint, Message> _messages = [];

    public int Count => _messages.Count;

    public long Bytes { get; private set; }

    /// <summary>The memory that the messages take, which is the capacity of their buffers.</summary>
    public long HeldBytes { get; private set; }

    public bool TryGet(uint id, [NotNullWhen(true)] out Message? message) => _messages.TryGetValue(id, out message);

    public Message Begin(CoTcpPart first) => _messages[first.Id] = new Message(first.Code, pool);

    public void Append(Message message, ReadOnlySpan<byte> payload)
    {
        int capacityBefore = message.Payload.Capacity;
        message.Payload.Append(payload);
        HeldBytes += message.Payload.Capacity - capacityBefore;
        Bytes += payload.Length;
    }

    public void Refuse(Message message)
    {
        message.IsRefused = true;
        DropPayload(message);
    }

    public void Remove(uint id)
    {
        if (_messages.Remove(id, out Message? message))
            DropPayload(message);
    }

    public void Dispose()
    {
        foreach (Message message in _messages.Values)
            DropPayload(message);

        _messages.Clear();
    }

    private void DropPayload(Message message)
    {
        Bytes -= message.Payload.Length;
        HeldBytes -= message.Payload.Capacity;
        message.Payload.Dispose();
    }

    internal sealed class Message(byte code, ArrayPool<byte> pool)
    {
        public byte Code { get; } = code;

        public MessageBuffer Payload { get; } = new(pool);

        public bool IsRefused { get; set; }
    }
}
