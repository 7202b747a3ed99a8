using System.Diagnostics;

namespace TcpKv.Storage.Log;

/// <summary>Paces a step that has failed but may work later, so that not every commit tries it, or warns of it.</summary>
internal sealed class RetryThrottle
{
    private static readonly TimeSpan RetryInterval = TimeSpan.FromSeconds(1);

    private long? _failedAt;

    public bool MayTry => _failedAt is not { } failedAt || Stopwatch.GetElapsedTime(failedAt) >= RetryInterval;

    /// <summary>Returns true for the first failure since the step last worked.</summary>
    public bool NoteFailure()
    {
        bool isFirst = _failedAt is null;
        _failedAt = Stopwatch.GetTimestamp();
        return isFirst;
    }

    public void NoteSuccess() => _failedAt = null;
}
