namespace TcpKv.Engine.Core;

/// <summary>One connection's claim on a <see cref="PermitQueue"/>, for one transfer: from when it grows until its memory is back.</summary>
internal sealed class Permit(PermitQueue queue, Connection connection, long baseline)
{
    private long _baseline = baseline;

    public Connection Connection => connection;

    /// <summary>Null unless it is waiting or granted. A run follows each change that the queue makes.</summary>
    public LinkedListNode<Permit>? Node { get; set; }

    public bool IsGranted { get; set; }

    public bool WasRevoked { get; set; }

    /// <summary>How many sweeps it has been granted for.</summary>
    public int Age { get; set; }

    public bool IsRequested => Node is not null;

    /// <summary>Whether the connection holds more than it did before the transfer.</summary>
    public bool HasGrown { get; private set; }

    /// <summary>A transfer that has given its memory back is over, and the next one queues afresh.</summary>
    public void Measure(long heldBytes)
    {
        _baseline = Math.Min(_baseline, heldBytes);
        if (heldBytes > _baseline + BufferBudget.SmallBytes) HasGrown = true;
        else if (HasGrown) Reset(_baseline);
    }

    /// <summary>A granted permit is kept while the memory that it let in is, or each in the queue would add its own to it.</summary>
    public void Update(bool isWanted)
    {
        if (isWanted) queue.Join(this);
        else if (!(IsGranted && HasGrown)) queue.Leave(this);
    }

    /// <summary>Ends the transfer, and counts growth from <paramref name="heldBytes"/>.</summary>
    public void Reset(long heldBytes)
    {
        queue.Leave(this);
        _baseline = heldBytes;
        HasGrown = false;
        WasRevoked = false;
    }
}
