namespace TcpKv.Engine.Core;

/// <summary>
/// Gives memory back to the system after a crowd has gone. Its buffers are garbage by then, but a server that allocates
/// nothing never collects.
/// </summary>
internal sealed class MemoryReturn(BufferBudget budget, Action collect)
{
    // Less isn't worth a full collection's pause.
    private const long LeastBytes = 32 << 20;
    private const long CalmTicks = 10 * TimeSpan.TicksPerSecond;

    private long _highestBytes;
    private long _lastHighAt;

    /// <summary>Only this mode also gives the heap's free pages back.</summary>
    public static void CollectEverything() => GC.Collect(GC.MaxGeneration, GCCollectionMode.Aggressive, blocking: true, compacting: true);

    /// <summary>One thread calls this a few times a second.</summary>
    public void Consider(long now)
    {
        long peak = budget.TakePeak();
        _highestBytes = Math.Max(_highestBytes, peak);
        if (peak > _highestBytes / 2 || _highestBytes - peak < LeastBytes) _lastHighAt = now;
        if (now - _lastHighAt < CalmTicks) return;

        _highestBytes = peak;
        collect();
    }
}
