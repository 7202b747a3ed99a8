namespace TcpKv.Engine.Models.Loops;

/// <summary>A loop's connections, each under a small number that the kernel hands back with its events.</summary>
internal sealed class SlotTable
{
    private readonly List<LoopConnection?> _slots = [];
    private readonly Stack<int> _free = new();

    public int Count => _slots.Count - _free.Count;

    public IEnumerable<LoopConnection> All => _slots.OfType<LoopConnection>();

    public LoopConnection? this[int slot] => _slots[slot];

    public int Add(LoopConnection connection)
    {
        if (_free.TryPop(out int slot))
        {
            _slots[slot] = connection;
            return slot;
        }
        _slots.Add(connection);
        return _slots.Count - 1;
    }

    public void Remove(int slot)
    {
        _slots[slot] = null;
        _free.Push(slot);
    }
}
