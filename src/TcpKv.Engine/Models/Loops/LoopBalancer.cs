using TcpKv.Engine.Diagnostics;

namespace TcpKv.Engine.Models.Loops;

/// <summary>Says which loop gets a new connection. Any thread may ask.</summary>
internal sealed class LoopBalancer(Balancer kind, IReadOnlyList<LoopLoad> loads)
{
    // A loop that is always busy gets a quarter as many connections as an idle one. Busyness scales the count and
    // doesn't replace it, because it lags: a whole burst would land on the loop that was idlest a moment ago.
    private const double WeightOfBusy = 3;

    private uint _picks;

    public int Pick()
    {
        int first = (int)((Interlocked.Increment(ref _picks) - 1) % (uint)loads.Count);
        if (kind == Balancer.RoundRobin) return first;

        int best = first;
        for (int step = 1; step < loads.Count; step++)
        {
            int index = (first + step) % loads.Count;
            if (Score(loads[index]) < Score(loads[best])) best = index;
        }
        return best;
    }

    private static double Score(LoopLoad load) => (load.Connections + 1) * (1 + WeightOfBusy * load.Busy);
}
