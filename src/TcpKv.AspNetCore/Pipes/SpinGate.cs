using System.Diagnostics.CodeAnalysis;

namespace TcpKv.AspNetCore.Pipes;

/// <summary>
/// A lock for a few instructions, or one bounded copy. A request takes it a dozen times, so it costs one atomic operation and no object.
/// It isn't reentrant: no application code may run under it.
/// </summary>
internal struct SpinGate
{
    private int _isHeld;

    [UnscopedRef]
    public Scope Enter()
    {
        if (Interlocked.Exchange(ref _isHeld, 1) != 0) WaitUntilFree();
        return new Scope(ref _isHeld);
    }

    private void WaitUntilFree()
    {
        var wait = new SpinWait();
        while (Interlocked.Exchange(ref _isHeld, 1) != 0) wait.SpinOnce();
    }

    public readonly ref struct Scope(ref int isHeld)
    {
        private readonly ref int _isHeld = ref isHeld;

        public void Dispose() => Volatile.Write(ref _isHeld, 0);
    }
}
