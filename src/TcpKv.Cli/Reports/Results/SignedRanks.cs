using MathNet.Numerics.Distributions;
using MathNet.Numerics.Statistics;

namespace TcpKv.Cli.Reports;

/// <summary>The middle of paired ratios: Hodges and Lehmann's estimate with Wilcoxon's 95% interval, on logarithms.</summary>
/// <remarks>
/// It is the median of the averages of every two values. A few stalls move it as little as they do a plain median, but it
/// is far steadier where the values gather in two clusters, as on a machine that flips between a fast state and a slow one.
/// </remarks>
internal static class SignedRanks
{
    /// <summary>With fewer values, the correlation of neighbouring rounds can't be estimated.</summary>
    public const int LeastValues = 16;

    private const int Halvings = 64;

    /// <param name="ratios">In the order of their rounds.</param>
    public static Estimate Estimate(double[] ratios)
    {
        double[] logarithms = [.. ratios.Select(ratio => Math.Log(ratio)).Order()];
        double count = logarithms.Length;
        double averages = count * (count + 1) / 2;

        // The normal approximation, rounded outwards.
        double deviation = Math.Sqrt(averages * ((2 * count) + 1) / 12) * Widening(ratios);
        double lowRank = Math.Max(1, Math.Floor(((averages + 1) / 2) - (Normal.InvCDF(0, 1, 0.975) * deviation)));
        return new Estimate(RatioAt((averages + 1) / 2), RatioAt(lowRank), RatioAt(averages + 1 - lowRank), logarithms.Length);

        double RatioAt(double rank) => Math.Exp((AverageAt(logarithms, Math.Floor(rank)) + AverageAt(logarithms, Math.Ceiling(rank))) / 2);
    }

    /// <summary>A round that resembles the one before it is less than a whole new piece of evidence.</summary>
    private static double Widening(double[] ratios)
    {
        double correlation = Correlation.Spearman(ratios[..^1], ratios[1..]);
        return correlation > 0 ? Math.Sqrt(1 + (2 * correlation)) : 1;
    }

    /// <summary>The average of this rank is found by bisection, since a long run has too many averages to list and sort after every round.</summary>
    private static double AverageAt(double[] sorted, double rank)
    {
        (double low, double high) = (sorted[0], sorted[^1]);
        for (int step = 0; step < Halvings; step++)
        {
            double middle = (low + high) / 2;
            if (CountAveragesUpTo(sorted, middle) >= rank)
                high = middle;
            else
                low = middle;
        }
        return high;
    }

    private static long CountAveragesUpTo(double[] sorted, double limit)
    {
        long count = 0;
        for (int first = 0, last = sorted.Length - 1; first <= last;)
        {
            if ((sorted[first] + sorted[last]) / 2 > limit)
            {
                last--;
            }
            else
            {
                count += last - first + 1;
                first++;
            }
        }
        return count;
    }
}
