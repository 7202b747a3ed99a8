namespace TcpKv.Testing;

/// <summary>Measures what a handler allocates once it is warm.</summary>
public static class Allocations
{
    private const int Tries = 5;

    /// <summary>
    /// The least that a receive allocates, beside the output that it returns. A collection that another test causes can add
    /// the thread's whole allocation buffer to one try, while an allocation for each frame shows in all of them.
    /// </summary>
    public static long BesideOutput(Func<byte[]> receive) => Enumerable.Range(0, Tries).Min(_ =>
    {
        long before = GC.GetAllocatedBytesForCurrentThread();
        int outputBytes = receive().Length;
        return GC.GetAllocatedBytesForCurrentThread() - before - outputBytes;
    });
}
