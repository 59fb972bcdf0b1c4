export const formatPrice = ({ monthly, currency }: { monthly: number; currency: string }): string =>
  `${monthly.toFixed(2)} ${currency}`;
