namespace TcpKv.Engine.Core;

/// <summary>How many connections have closed for each reason. Any thread may call it.</summary>
internal sealed class CloseCounts
{
    private readonly long[] _counts = new long[(int)Enum.GetValues<CloseReason>().Max() + 1];

    public long this[CloseReason reason] => Volatile.Read(ref _counts[(int)reason]);

    public void Count(CloseReason reason) => Interlocked.Increment(ref _counts[(int)reason]);
}
