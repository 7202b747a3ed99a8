using System.Buffers;
using System.Diagnostics;

namespace TcpKv.Engine.Core;

/// <summary>The bytes that the handler hasn't used yet, and whether it is ready for them.</summary>
internal struct Input
{
    private ByteQueue _held;
    private Demand _demand;
    private bool _isCountedAsPaused;

    private enum Demand : byte
    {
        /// <summary>The handler may make something of the held bytes as they are.</summary>
        Any,

        /// <summary>It has seen them, and they aren't a whole frame.</summary>
        More,

        /// <summary>The connection is closing, and they will never be offered.</summary>
        None,
    }

    public bool IsPaused { get; set; }

    /// <summary>Whether the handler has used the start of a frame, and not yet its end.</summary>
    public bool IsInsideFrame { get; set; }

    /// <summary>Whether a frame has ended since the last handshake, or since a <see cref="Drain"/> began to wait for one.</summary>
    public bool HasEndedFrame { get; set; }

    /// <summary>Whether a <see cref="Drain"/> has settled what it waits for.</summary>
    public bool IsDraining { get; set; }

    /// <summary>Whether the peer's FIN has been read.</summary>
    public bool HasEnded { get; private set; }

    public readonly ReadOnlySpan<byte> Held => _held.Span;

    public readonly bool IsEmpty => _held.IsEmpty;

    public readonly int Capacity => _held.Capacity;

    public readonly bool IsRefused => _demand == Demand.None;

    public readonly bool NeedsMore => _demand == Demand.More;

    /// <summary>Whether there are bytes that may hold whole frames.</summary>
    public readonly bool IsUnanswered => !_held.IsEmpty && _demand == Demand.Any;

    public readonly bool HasPartOfFrame => IsInsideFrame || !_held.IsEmpty;

    public void End() => HasEnded = true;

    /// <summary>The bytes stay until <see cref="Clear"/>, since the handler may be looking at them.</summary>
    public void Refuse() => _demand = Demand.None;

    public void BeginOffer()
    {
        if (_demand == Demand.More) _demand = Demand.Any;
    }

    public void AskForMore()
    {
        Debug.Assert(_demand == Demand.Any, "The handler can ask for more only of input that it was offered.");
        _demand = Demand.More;
    }

    public void Keep(ReadOnlySpan<byte> bytes, ArrayPool<byte> pool)
    {
        if (!IsRefused) _held.Append(bytes, pool);
    }

    public void Consume(int count, ArrayPool<byte> pool)
    {
        Debug.Assert(count <= _held.Length, "More was used than was held.");
        _held.Consume(count, pool);
        if (NeedsMore) _held.Trim(pool);
    }

    /// <summary>Keeps the gauge of connections that aren't being read, whatever the cause.</summary>
    public void CountAsPaused(Connection connection, bool isPaused)
    {
        if (isPaused == _isCountedAsPaused) return;

        _isCountedAsPaused = isPaused;
        connection.Worker.Counters.Paused += isPaused ? 1 : -1;
    }

    public void Clear(ArrayPool<byte> pool) => _held.Clear(pool);
}
