namespace TcpKv.Engine.Core;

internal enum Reading : byte
{
    /// <summary>Memory isn't short.</summary>
    Freely,
    LargeReads,

    /// <summary>Enough for a small request, and no reading ahead.</summary>
    SmallReads,
    Waiting,
}

/// <summary>One connection's share of the <see cref="BufferBudget"/>, which <see cref="BufferLimiter"/> keeps.</summary>
internal struct BufferAccount
{
    /// <summary>Null unless memory is short, and the connection holds or wants much.</summary>
    public BufferHolder? Holder { get; set; }

    public int CountedBytes { get; set; }

    public Reading Reading { get; set; }

    /// <summary>Whether bytes have come since the last run.</summary>
    public bool HasReceived { get; set; }

    /// <summary>Whether the handler has put a request off until there is memory for its reply.</summary>
    public bool IsWaitingToGrow { get; set; }

    /// <summary>Whether the next part of a long reply must wait.</summary>
    public bool IsWaitingToStream { get; set; }

    /// <summary>Whether memory was short when the connection last ran.</summary>
    public readonly bool IsShort => Reading != Reading.Freely;

    public readonly bool IsWaitingToRead => Reading == Reading.Waiting;

    /// <summary>The most that the next read should take.</summary>
    public readonly int ReceiveLimit => Reading <= Reading.LargeReads ? int.MaxValue : BufferBudget.SmallBytes;

    public void NoteReceived()
    {
        HasReceived = true;
        Holder?.NoteProgress();
    }
}
