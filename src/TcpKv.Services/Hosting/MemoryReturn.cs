using Microsoft.Extensions.Hosting;
using TcpKv.Engine;

namespace TcpKv.Services.Hosting;

/// <summary>
/// Gives memory back to the system after a burst of load. The burst's buffers are garbage by then, but a server that allocates
/// nothing never collects. A forced collection pauses the whole process, so the server does it, and the library doesn't.
/// </summary>
/// <param name="takePeak">Returns the most that the connections' buffers have held since the last call.</param>
/// <param name="collect">Collects the garbage.</param>
internal sealed class MemoryReturn(Func<long> takePeak, Action collect) : BackgroundService
{
    // Freeing less than this isn't worth a full collection's pause.
    private const long LeastBytes = 32 << 20;
    private const int QuietSecondsToCollect = 10;

    private long _highestBytes;
    private int _quietSeconds;

    // Only the aggressive mode also gives the heap's free pages back.
    public static MemoryReturn For(TcpServer server) => new(
        server.Context.Budget.TakePeak, () => GC.Collect(GC.MaxGeneration, GCCollectionMode.Aggressive, blocking: true, compacting: true));

    public void OnSecond()
    {
        long peak = takePeak();
        _highestBytes = Math.Max(_highestBytes, peak);
        _quietSeconds = peak > _highestBytes / 2 || _highestBytes - peak < LeastBytes ? 0 : _quietSeconds + 1;
        if (_quietSeconds < QuietSecondsToCollect)
            return;

        _highestBytes = peak;
        collect();
    }

    protected override async Task ExecuteAsync(CancellationToken stoppingToken)
    {
        using var timer = new PeriodicTimer(TimeSpan.FromSeconds(1));
        while (await timer.WaitForNextTickAsync(stoppingToken))
            OnSecond();
    }
}
