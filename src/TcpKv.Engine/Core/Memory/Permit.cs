namespace TcpKv.Engine.Core;

/// <summary>One connection's claim on a <see cref="PermitQueue"/>. The queue sets <see cref="IsGranted"/>; the rest is the connection's.</summary>
internal sealed class Permit
{
    private readonly PermitQueue _queue;
    private volatile bool _isGranted;
    private long _baseline;

    public Permit(PermitQueue queue, Connection connection, long baseline)
    {
        _queue = queue;
        _baseline = baseline;
        Connection = connection;
        Node = new LinkedListNode<Permit>(this);
    }

    public Connection Connection { get; }

    public LinkedListNode<Permit> Node { get; }

    public bool IsRequested { get; private set; }

    public bool IsGranted
    {
        get => _isGranted;
        set => _isGranted = value;
    }

    /// <summary>How many progress checks it has been granted for.</summary>
    public int Age { get; set; }

    /// <summary>Whether the connection holds more than it did before the transfer that this permit is for.</summary>
    public bool HasGrown { get; private set; }

    /// <summary>A transfer that has given its memory back is over, and the next one queues afresh.</summary>
    public void Measure(long heldBytes)
    {
        bool hadGrown = HasGrown;
        _baseline = Math.Min(_baseline, heldBytes);
        HasGrown = heldBytes > _baseline + BufferBudget.SmallBytes;
        if (hadGrown && !HasGrown) Release();
    }

    /// <summary>A granted permit is kept while the memory that it let in is, or each in the queue would add its own to it.</summary>
    public void Update(bool isWanted)
    {
        if (isWanted && !IsRequested)
        {
            IsRequested = true;
            _queue.Join(this);
        }
        else if (!isWanted && !(IsGranted && HasGrown))
        {
            Release();
        }
    }

    /// <summary>Ends the transfer, and counts growth from what is held now.</summary>
    public void Reset(long heldBytes)
    {
        Release();
        _baseline = heldBytes;
        HasGrown = false;
    }

    public void Release()
    {
        if (!IsRequested) return;

        IsRequested = false;
        Age = 0;
        _queue.Leave(this);
    }
}
